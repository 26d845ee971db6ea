cimport cython

from ..chart.fields cimport ConfigurationFields, NodeFields, PlanFields, RouteFields, RowFields
from .randomness cimport Stream

cdef extern from *:
    ctypedef bint flag "char"  # a bool in one byte

cdef double inf
cdef object _UNSET

@cython.final
@cython.freelist(8)
cdef class Visit:
    cdef public NodeFields node
    cdef public long long serial
    cdef public double entered_at
    cdef public object previous, behavior, update, suspension
    cdef public tuple way_back, deadlines, clocks, held
    cdef public bint finished, ended

@cython.final
cdef class Letter:
    cdef public object event, sender, asker
    cdef public Visit only_for
    cdef public long long serial
    cdef public bint reacted

cdef class Machine:
    # Those that every turn reads come first, so that they share the processor's cache lines.
    cdef public double now
    cdef public object hook
    cdef public flag pending, changed, alive, in_transition, requested
    cdef public object me, data, actor, animation
    cdef public ConfigurationFields config
    cdef public Visit visit, home
    cdef public NodeFields scope
    cdef public list visits
    cdef public double poll_at
    cdef public object random, reason, scheduled, backlog, witness, event, sender, asker
    cdef public PlanFields plan
    cdef public Stream stream
    cdef public long long serial
    cdef public list loose, answers, raised, reads, topics
    cdef public tuple updating, moment
    cdef public dict history, cooldowns, tasks, late_rates
    cdef public NodeFields task_owner, request

    cdef reset(self, me, data)
    cpdef Stream generator(self)
    cpdef report(self, kind, field)
    cpdef moved(self, RouteFields route, cause)
    cpdef check_data(self)
    cdef follow(self, list topics)
    cdef bint is_exact(self)
    cpdef bint has_old_rules(self)
    cdef ConfigurationFields configuration(self, mask)
    cdef Visit visit_of(self, NodeFields node)
    cpdef bint is_active(self, NodeFields node)
    @cython.locals(visit=Visit, opens=double)
    cpdef double opens_at(self, RowFields row)
    cpdef NodeFields hook_scope(self)
    cdef play(self, animation)
    cpdef raise_event(self, event, Visit only_for)
    @cython.locals(parent=NodeFields, child=NodeFields, region=Visit)
    cpdef finish(self, Visit visit)
    @cython.locals(ancestor=NodeFields)
    cpdef unfinish(self, NodeFields final)
    cpdef stop_soon(self, reason)
    cdef cancel_tasks(self, NodeFields owner)
