cimport cython

from .actor cimport Actor
from .inbox cimport Input
from .world cimport WorldState

cdef frozenset ATOMS
cdef object get_referents

cpdef Actor create(WorldState world, actor_id, plan, data, name, tags, on_error, state=*, bint is_new=*)
@cython.locals(parts=list)
cdef bint _may_share(data)
cdef spawn_child(Actor parent, plan, data, tags, state)
@cython.locals(child=Input)
cdef list next_generation(WorldState world, sizes)
