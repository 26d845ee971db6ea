cimport cython

@cython.final
cdef class Journal:
    cdef object _observer
    cdef list _entries
    cdef readonly dict subscribers
    cdef readonly bint listening, flushing
    cdef tuple origin

    cdef add(self, record)
