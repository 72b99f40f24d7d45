// The program allocates through mimalloc, which keeps objects of one size together. That makes every walk over a large
// graph about a third faster. The library leaves the choice to whoever links it.

#include <mimalloc.h>

#include <new>

// mimalloc's own operator new aborts when memory runs out, which would leave the user without a message.
void* operator new(std::size_t size) {
  void* memory = mi_malloc(size);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}

void operator delete(void* memory) noexcept { mi_free(memory); }
void operator delete(void* memory, std::size_t /*size*/) noexcept { mi_free(memory); }
