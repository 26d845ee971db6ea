cimport cython

from .actor cimport Actor

cdef object LINKED, LINK_COUNTS, MOVES, MAP, TICK, EVENT, REVIEW

@cython.final
cdef class Readers:
    cdef readonly dict by_topic, touched, stale

    @cython.locals(readers=dict)
    cdef follow(self, Actor actor, list topics)
    cpdef review_soon(self, Actor actor)
    cdef touch(self, topic)
    @cython.locals(has_moved=bint)
    cdef note_view(self, Actor actor, tuple old, tuple new)
    cpdef bint need_tick(self)
    @cython.locals(actor=Actor, reviews=list, readers=dict)
    cdef list take_reviews(self)
