/* The library's own threads. They take no signals, so that the program's handlers never run there.
 */
#ifndef UNWARP_RECORD_THREAD_H
#define UNWARP_RECORD_THREAD_H

#include <pthread.h>
#include <sched.h>
#include <signal.h>

#define ANY_CPU (-1)

/* Returns 0 or an errno. */
static inline int start_thread(pthread_t *thread, int cpu, void *(*run)(void *), void *argument)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    if (cpu != ANY_CPU) {
        cpu_set_t only;
        CPU_ZERO(&only);
        CPU_SET(cpu, &only);
        pthread_attr_setaffinity_np(&attributes, sizeof only, &only);
    }
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int code = pthread_create(thread, &attributes, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return code;
}

static inline void pause_briefly(void) { nanosleep(&(struct timespec){0, 100000}, NULL); }

#endif
