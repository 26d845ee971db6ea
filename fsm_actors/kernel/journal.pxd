cimport cython

@cython.final
cdef class Journal:
    cdef object _observer
    cdef list _entries
    cdef readonly dict subscribers
    cdef readonly bint listening, flushing
    cdef tuple origin
    cdef Py_ssize_t _steps

    cpdef next_step(self)
    cdef add(self, record)
