# cmake -DCARGO=... -DCACHE=FOLDER -DOUTPUT=FILE -P build.cmake
# Checkouts may share CACHE. Cargo judges by modification times, and would take one checkout's
# library for another's, so the finished library is kept under a hash of what it is made from.
set(crate ${CMAKE_CURRENT_LIST_DIR})
execute_process(COMMAND ${CARGO} --version OUTPUT_VARIABLE inputs COMMAND_ERROR_IS_FATAL ANY)
foreach(name Cargo.toml Cargo.lock src/lib.rs)
  file(SHA256 ${crate}/${name} hash)
  string(APPEND inputs ${hash})
endforeach()
string(SHA1 key "${inputs}")
set(kept ${CACHE}/tokenizer-${key}.a)

file(LOCK ${CACHE} DIRECTORY)
if(NOT EXISTS ${kept})
  # It links only cargo's own helpers. A linker that followed the preset would rebuild everything.
  find_program(linker NAMES x86_64-conda-linux-gnu-gcc cc REQUIRED)
  set(ENV{CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER} ${linker})
  execute_process(
    COMMAND ${CARGO} rustc --quiet --release --locked --target-dir ${CACHE} -- -Cmetadata=${key}
    WORKING_DIRECTORY ${crate} COMMAND_ERROR_IS_FATAL ANY)
  file(RENAME ${CACHE}/release/liboctavo_tokenizer.a ${kept})
endif()
file(COPY_FILE ${kept} ${OUTPUT})
