cimport cython

from .actor cimport Actor

cdef object _EVENT, _START, _LINK

@cython.final
cdef class Input:
    cdef readonly Actor actor
    cdef readonly object command, event, ask, task, encoded
    cdef readonly tuple origin

    cpdef deliver(self, double now)

@cython.final
cdef class Inbox:
    cdef object _capacity, _room
    cdef dict _events
    cdef list _in_hand
    cdef readonly list pending
    cdef readonly long long accepted, done

    cpdef accept(self, Input item)
    @cython.locals(item=Input)
    cpdef finish(self)
