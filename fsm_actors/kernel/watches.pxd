cimport cython

cdef object Down

@cython.final
cdef class Watches:
    cdef readonly dict watchers
    cdef dict _watched
    cdef set _changed

    cpdef link(self, watcher, target)
    @cython.locals(mail=list)
    cpdef list update(self, requests, departures, find_running)
    @cython.locals(just_stopped=dict)
    cdef _begin(self, requests, departures, find_running, list mail)
    cdef _announce(self, departures, list mail)

@cython.locals(others=set)
cdef _link(dict links, owner, other)
@cython.locals(others=set)
cdef _unlink(dict links, owner, other)
