// Makes gRPC do its work on the event loops that serve its sockets.
//
// Its own thread pool passes each step of a call to another thread, and those wake-ups cost more
// than a small model does. Here a step follows on the thread that caused it, so nothing that gRPC
// calls back may block.
#pragma once

#include <chrono>
#include <deque>

namespace octavo {

struct EventLoop;

// Applies to the whole process, for the rest of its life. Call it before any other use of gRPC.
void UseLoopEngine();

std::deque<EventLoop>& GrpcLoops();
// The CPU time that they have taken, together.
std::chrono::nanoseconds GrpcLoopTime();

}  // namespace octavo
