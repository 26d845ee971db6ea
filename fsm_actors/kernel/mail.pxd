cimport cython

from .actor cimport Actor
from .time cimport GameTime
from .watches cimport Watches

cdef frozenset ATOMS
cdef dict _frozen_events
cdef object ActorId

@cython.locals(names=tuple)
cpdef check_mail(event)

@cython.final
cdef class Mail:
    cdef readonly list outbox, lost, new_watches, abroad
    cdef object limits
    cdef double mark
    cdef readonly Watches watches
    cdef object _seed, _checked
    cdef set _mentioned
    cdef tuple _read

    cdef send(self, sender, to, event)
    cdef send_abroad(self, Actor actor, room, name, event)
    cdef tell(self, Actor actor, event)
    cpdef post(self, messages)
    cdef _empty_outbox(self)
    cdef _forget_mentions(self)
    cdef update_watches(self, list departures, dict running)
    @cython.locals(at=Py_ssize_t, letter=tuple, outbox=list, letters=list)
    cpdef list collect(self, GameTime time, dict running)
    @cython.locals(letter=tuple)
    cdef list _in_order(self, list letters, GameTime time)
