from .nest cimport Block, Nest


cdef bint transfer(const Nest* nest, const Block* block, int operand, char* buffer) noexcept nogil
cdef char* packed(const Nest* nest, const Block* block, int operand, char* scratch) noexcept nogil
