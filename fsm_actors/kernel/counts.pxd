cimport cython

from .actor cimport Actor
from .readers cimport Readers

@cython.final
cdef class Tally:
    cdef dict _counts
    cdef Readers _readers

    @cython.locals(actor=Actor, first=Actor, size=Py_ssize_t)
    cdef fill(self, dict members)
    cdef move(self, Actor actor, old, new, Py_ssize_t size)
    cdef _add(self, Actor actor, state, Py_ssize_t step)
    @cython.locals(count=Py_ssize_t)
    cdef _change(self, tuple topic, Py_ssize_t step)
    cpdef Py_ssize_t count(self, state, tag)

@cython.locals(is_same=bint)
cdef bint _look_alike(Actor one, Actor other)
cdef tuple topic_of(state, tag)
cpdef identity(key)
@cython.locals(text=str, other=str)
cpdef bint is_among(key, tuple keys)

@cython.final
cdef class Endings:
    cdef readonly dict totals, unseen
    cdef readonly long long revision
    cdef dict _charts

    cdef note(self, Actor actor)
    cpdef add(self, tuple ending, count, unseen)
    cdef publish(self, Readers readers)
    cpdef count(self, state, tag, bint with_unseen)

cpdef text_of(key)
