#pragma once

#include <pthread.h>

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <thread>

namespace octavo {

namespace asio = boost::asio;

// A thread, and the sockets that it serves. Ends once they have nothing left to do.
struct EventLoop {
  explicit EventLoop(const char* name)
      : thread([this, name] {
          pthread_setname_np(pthread_self(), name);
          context.run();
        }) {}
  ~EventLoop() { work.reset(); }

  asio::io_context context{1};
  asio::executor_work_guard<asio::io_context::executor_type> work{context.get_executor()};
  std::jthread thread;
};

}  // namespace octavo
