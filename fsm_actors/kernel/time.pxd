cimport cython

@cython.final
cdef class GameTime:
    cdef readonly double rate, now, ends_at
    cdef readonly object tick, started, phase
    cdef readonly bint is_exact

    cdef reach(self, double now)
    cpdef end_tick(self)
    cpdef skip_to(self, tick)
    cpdef beat(self)
    @cython.locals(tick=double)
    cpdef first_tick_at(self, double seconds)

@cython.final
cdef class Calendar:
    cdef dict _by_tick
    cdef list _ticks

    @cython.locals(items=dict)
    cpdef add(self, tick, item)
    @cython.locals(items=dict)
    cpdef discard(self, tick, item)
    cpdef first(self)
    cpdef list pop_until(self, tick)
