cimport cython

from . cimport counts, readers, spawning, turns
from .actor cimport Actor
from .cells cimport MapState
from .counts cimport Endings
from .inbox cimport Inbox, Input
from .journal cimport Journal
from .links cimport Links
from .mail cimport Mail
from .scheduler cimport Batch, Scheduler, Tick
from .time cimport Calendar, GameTime
from .views cimport Views

cdef object _START, _LINK, NAME, TAG

@cython.final
cdef class Departures:
    cdef dict actors
    cdef list unseen
    cdef double most_unseen

    cpdef append(self, Actor actor)
    cpdef clear(self)

cdef class WorldState:
    cdef readonly object options, params, spawned, counts, typos
    cdef readonly tuple wrap
    cdef readonly GameTime time
    cdef readonly dict actors, names, plans, successors, just_stopped, seats
    cdef readonly Scheduler scheduler
    cdef readonly Inbox inbox
    cdef readonly Mail mail
    cdef readonly Views views
    cdef readonly MapState map
    cdef readonly Links links
    cdef readonly Endings endings
    cdef readonly Journal journal
    cdef readonly Calendar wakeups
    cdef readonly Departures departed
    cdef readonly list newborn, task_requests, errors, touched
    cdef readonly object limits
    cdef readonly Py_ssize_t children
    cdef double child_mark
    cdef bint _is_broken_off, has_old_rules
    cdef public bint busy, in_turn
    cdef public object witness_for
    cdef set counted_states, _ambiguous, _had_tags, _had_names
    cdef dict _by_tag, _checked, _held_data

    cpdef perform(self, Batch batch, job)
    @cython.locals(letters=list)
    cpdef dict tick_jobs(self, phase)
    @cython.locals(item=Input)
    cdef deliver(self, list items)
    @cython.locals(item=Input, i=Input, job=list)
    cpdef dict input_jobs(self, list items)
    @cython.locals(item=Input, looks=dict)
    cdef list _introduce(self, list items)
    cpdef dict child_jobs(self, chain_sizes)
    cpdef publish(self)
    cdef commit(self)
    cdef list collect_mail(self)
    @cython.locals(actor=Actor)
    cpdef list departures(self)
    @cython.locals(actor=Actor)
    cpdef forget_departed(self)
    cpdef Input spawn(self, plan, data, name, tags, on_error, state, check, bint book)
    cpdef add(self, Actor actor)
    cpdef remove(self, Actor actor)
    cdef bint holds(self, data)
    @cython.locals(actor=Actor)
    cpdef note_turns(self)
    cpdef note_missing_tag(self, tag, asker)
    cpdef note_missing_name(self, who, asker)
    cdef _check_spelling(self, kind, key, asker)

cdef _keep(set had, key)
cdef _file_by_tags(Actor actor, dict by_tag)
