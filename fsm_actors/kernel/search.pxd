cimport cython

from ..chart.fields cimport ChoiceFields, NodeFields, RouteFields, RowFields
from . cimport timers
from .machine cimport Machine, Visit

@cython.final
@cython.freelist(8)
cdef class Move:
    cdef RowFields row
    cdef Visit visit
    cdef object animation, resumed
    cdef tuple targets
    cdef readonly NodeFields domain
    cdef readonly object leaves
    cdef RouteFields route
    cdef dict ways_back

@cython.locals(moves=list, row=RowFields, owner=Py_ssize_t, move=Move, served=object)
cdef list select(Machine machine, candidates, event)
@cython.locals(choice=ChoiceFields)
cdef bint _is_content(Machine machine, RowFields row)
@cython.locals(chosen=ChoiceFields, targets=tuple, domain=NodeFields, move=Move)
cdef Move _aim(Machine machine, RowFields row)
cdef tuple _targets(Machine machine, RowFields row, ChoiceFields choice)
@cython.locals(target=NodeFields)
cdef bint _is_there(Machine machine, tuple targets)
@cython.locals(choice=ChoiceFields)
cdef ChoiceFields _draw(Machine machine, RowFields row)
cpdef bint _beats(Move move, Move earlier)
