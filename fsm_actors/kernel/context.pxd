from . cimport counts, links, readers, spawning, timers, views
from .actor cimport Actor
from .cells cimport MapState
from .machine cimport Machine

cdef list time_readers
cdef object _set_machine, _set_data

cdef class Handle:
    cdef public Machine _machine

cpdef bind(me, Machine machine, data)
cpdef reset(Machine machine, data, me=*)
cpdef Machine machine_behind(Handle me)
cdef Machine _running(Handle me, name)
cdef Actor _actor_or_none(Machine machine)
cdef Actor _actor(Handle me, name)
cdef _note_read(Machine machine, topic)
cdef _note_way(Machine machine, target)
cdef _ask_to_link(Actor actor, to, kind, bint is_linked)
cdef bint _is_known_to_be_taken(Machine machine, event)
cdef MapState _map(Actor actor, name)
