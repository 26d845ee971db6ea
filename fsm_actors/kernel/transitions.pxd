cimport cython

from ..chart.fields cimport NodeFields, RouteFields, RowFields
from . cimport timers
from .machine cimport Machine, Visit
from .search cimport Move

cdef double inf
cdef list tracers
cdef object _TIMER, _CONDITION

@cython.locals(move=Move, row=RowFields, route=RouteFields, moving=bint, ends=bint)
cdef take(Machine machine, list moves, cause)
@cython.locals(route=RouteFields, source=NodeFields)
cdef RouteFields _find_route(Machine machine, Move move, NodeFields domain)
cdef act(Machine machine, RowFields row, Visit visit, NodeFields task_owner, animation)
cdef _trace(Machine machine, reached)

@cython.locals(node=NodeFields, visit=Visit)
cdef _depart(Machine machine, Move move, RouteFields route)
cdef leave(Machine machine, Visit visit)
cdef give_up(Machine machine, suspension)

@cython.locals(move=Move, route=RouteFields, node=NodeFields)
cdef _arrive(Machine machine, list moves, mask, cause)
@cython.locals(node=NodeFields, visit=Visit, updating=tuple)
cdef take_stock(Machine machine)
cdef _cause_of(RowFields row)
cdef enter(Machine machine, Visit visit, Move move)
@cython.locals(visit=Visit)
cdef bint _resume(Machine machine, NodeFields node, Move move, suspension)
@cython.locals(parent=NodeFields)
cdef _finish_parent(Machine machine, NodeFields final)
cdef _animate_entry(Machine machine, Visit visit, Move move)
cdef bint _animate(Machine machine, animation, Visit visit, NodeFields scope)
