cimport cython

from ..chart.fields cimport NodeFields, RowFields
from . cimport readers
from .machine cimport Machine, Visit
from .randomness cimport Stream, uint128

cdef double inf, EARLINESS

cpdef double deadline(Machine machine, double delay)
@cython.locals(row=RowFields)
cdef start_timers(Machine machine, Visit visit)
@cython.locals(row=RowFields, earliest=double, opens=double)
cpdef plan_polling(Machine machine)
cdef close_gate(Machine machine, RowFields row)
cdef spend_timer(Machine machine, RowFields row)
@cython.locals(low=double, high=double)
cpdef double draw(Machine machine, Visit visit, RowFields row, value, what)

cpdef schedule(Machine machine, event, double delay, key)
cdef cancel(Machine machine, key)

cpdef double ask_setting(Machine machine, Visit visit, RowFields row)
@cython.locals(wait=double, start=double, error=double, due=double)
cpdef tuple next_clock(Machine machine, RowFields row, double setting)
@cython.locals(place=Py_ssize_t)
cpdef tuple clock_of(Machine machine, RowFields row)
@cython.locals(row=RowFields, first=double)
cdef double first_due(Machine machine)
@cython.locals(first=tuple, candidate=tuple, due=double, earliest=double)
cdef tuple first_clocked(Machine machine)
cpdef double due_of(Machine machine, RowFields row)
cdef wind(Machine machine, RowFields row)
@cython.locals(visit=Visit, clocks=list)
cpdef set_clock(Machine machine, RowFields row, tuple clock)
@cython.locals(
    row=RowFields, reads=list, stream=Stream, state=uint128, known=Py_ssize_t, is_repeatable=bint,
    rate=double,
)
cpdef review_rates(Machine machine, bint is_idle)
@cython.locals(due=double, left=double, old_rate=double, now=double)
cdef _change_rate(Machine machine, RowFields row, double rate)
cpdef redraw_rates(Machine machine, double now)
cdef _redraw(Machine machine, Visit visit, double start)
cdef double _wait_for_rate(Machine machine, RowFields row, double rate)
cdef double _true_time(Machine machine)
cpdef shift_times(Machine machine, Visit visit, int sign)
