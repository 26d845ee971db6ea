cimport cython

from .actor cimport Actor

cdef double inf, _FARTHEST, _PADDING, _LOW, _HIGH
cdef Py_ssize_t _MOST_STALE, _CROWD, _TREE_COST
cdef object hypot

@cython.final
cdef class Spot:
    cdef Actor actor
    cdef list bucket
    cdef Py_ssize_t slot
    cdef double x, y, z, column, row

@cython.final
cdef class Buckets:
    cdef object _tag
    cdef readonly object _tree
    cdef tuple _wrap
    cdef double _width, _height, _farthest
    cdef Py_ssize_t _across, _down, _passed_over
    cdef dict _columns, _spots
    cdef readonly list stale
    cdef bint _of_newcomers

    @cython.locals(
        actor=Actor, spot=Spot, shown=tuple, values=tuple, bucket=list, is_torus=bint,
        x=double, y=double, column=double, row=double, wrap_x=double, wrap_y=double,
    )
    cdef _update(self)
    @cython.locals(last=Spot)
    cdef _take_out(self, Spot spot)
    @cython.locals(
        bucket=list, spot=Spot, x=double, y=double, z=double, width=double, height=double,
        reach=double, half_width=double, half_height=double, most=double, dx=double, dy=double,
    )
    cpdef list near(self, tuple centre, double radius, bint two_will_do)
    @cython.locals(column=dict)
    cdef list _buckets_around(self, double x, double y, double reach)
    @cython.locals(bucket=list, spot=Spot, candidates=Py_ssize_t)
    cdef _tree_for(self, list buckets)

@cython.final
cdef class Plane:
    cdef object _wrap, _everyone
    cdef bint _of_newcomers
    cdef dict _widths, indexes

    @cython.locals(index=Buckets)
    cdef note_changes(self, list changed, Py_ssize_t population)
    @cython.locals(index=Buckets)
    cdef list near(self, tuple centre, radius, tag, bint two_will_do)

@cython.locals(first=double, last=double)
cdef list _span(double centre, double reach, double size, Py_ssize_t count)
