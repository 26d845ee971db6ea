cimport cython

cdef extern from *:
    ctypedef unsigned long long uint128 "__uint128_t"

cdef object log
cdef uint128 _MASK, _MULTIPLIER, _ODD

cdef class Stream:
    cdef public uint128 state

    @cython.locals(state=uint128)
    cdef double random(self) noexcept
    @cython.locals(state=uint128, drawn=size_t, unused=int, rest=size_t)
    cdef size_t below(self, size_t count) noexcept
    @cython.locals(bits=object)
    cdef bits(self, count)
    @cython.locals(largest=double, total=double, bound=double, weight=double)
    cpdef pick(self, list odds)
    @cython.locals(logarithm=double)
    cpdef double wait(self, row, double rate)

cdef Stream _typed(Stream stream)

@cython.final
cdef class Shuffle:
    cdef uint128 _salt

    @cython.locals(mixed=uint128)
    cdef uint128 rank(self, uint128 number) noexcept
