cdef class NodeFields:
    cdef public NodeFields parent, scope
    cdef public Py_ssize_t index
    cdef public bint final, parallel
    cdef public object key, behavior, animation, includes, inner_bits
    cdef public tuple ancestors, postpone
    cdef public list children, timers, clocks
    cdef public dict routes

cdef class ChoiceFields:
    cdef public tuple targets
    cdef public object weight, animation
    cdef public bint resumes

cdef class RowFields:
    cdef public NodeFields source, scope
    cdef public tuple on, choices
    cdef public object number, when, do, animation, after, timer, clock, cooldown, reenter
    cdef public object rate, every
    cdef public bint gated, plain_timer, suspend, wildcard
    cdef public dict domains

cdef class PlanFields:
    cdef public object name
    cdef public list nodes
    cdef public tuple phases
    cdef public dict configurations, first_masks, taken
    cdef public bint has_history, has_includes

cdef class ConfigurationFields:
    cdef public object mask, state
    cdef public Py_ssize_t first_leaf
    cdef public bint eager, has_rival_timers
    cdef public tuple nodes, active, immediate, staying_timers, polled, clocked, timed, eventless
    cdef public tuple gated_immediate, varying, late_timers, leaving_timers
    cdef public dict dispatches, phased

cdef class DispatchFields:
    cdef public tuple reactions, rows
    cdef public NodeFields holder

cdef class RouteFields:
    cdef public tuple exits, enters, again, left
    cdef public object exit_mask, enter_mask, source
    cdef public NodeFields target
