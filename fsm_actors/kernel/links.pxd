cimport cython

from . cimport counts, readers, views
from .actor cimport Actor
from .readers cimport Readers
from .world cimport WorldState

cdef object _by_id, _by_origin
cdef Py_ssize_t _MOST_COUNTS

@cython.final
cdef class LinkCount:
    cdef object kind, state, tag
    cdef Py_ssize_t count

@cython.final
cdef class Ties:
    cdef readonly dict kinds
    cdef dict in_order
    cdef list counts
    cdef readonly long long revision

@cython.final
cdef class Links:
    cdef Readers _readers
    cdef readonly dict requests, used
    cdef readonly list asked
    cdef dict ended, _outcomes

    cdef ask(self, Actor actor, tuple request)
    @cython.locals(actor=Actor, other=Actor)
    cpdef file_requests(self, WorldState world)
    @cython.locals(requests=list)
    cpdef keep_request(self, Actor actor, tuple request)
    @cython.locals(actor=Actor, other=Actor, requests=list)
    cdef settle(self, WorldState world)
    @cython.locals(old=tuple, new=tuple)
    cdef change(self, Actor actor, Actor other, kind, bint is_linked)
    cdef forget(self, Actor actor)
    @cython.locals(other=Actor)
    cdef _cut_all(self, Actor actor)
    @cython.locals(ties=Ties, kept=LinkCount)
    cdef _set(self, Actor actor, Actor other, tuple kinds)

cdef bint _has(tuple kinds, kind)
cpdef check_kind(kind)
@cython.locals(other=Actor, kinds=dict)
cpdef list lower_links(Actor actor)
@cython.locals(ties=Ties, others=list, kinds=tuple)
cdef list others_of(Actor actor, kind)
@cython.locals(other=Actor)
cdef list views_of(Actor actor, kind)
@cython.locals(
    other=Actor, kinds=tuple, kept=LinkCount, step=int, any_reads_views=bint, before=tuple, after=tuple
)
cdef tell_linked(Actor actor, tuple old, tuple new, Readers following)
@cython.locals(other=Actor, count=Py_ssize_t, ties=Ties, kept=LinkCount)
cdef Py_ssize_t count_of(Actor actor, kind, state, tag)
