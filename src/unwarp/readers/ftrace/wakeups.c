/*
 * Follow each task through sleeps, wake-ups and runs, to find wake-ups that are stamped after
 * the run that they caused.
 *
 * A sleeping task that runs with no wake-up is owed one. That alone means only a missing
 * event, and a wake-up of a running task is legal too. The evidence is both together: the
 * task's next wake-up comes from another CPU, and no later run can be its effect, because
 *   - the task is still running, or
 *   - it is woken again first, or
 *   - its CPU then stays idle for longer than the wake-up was late.
 */
#include <stdint.h>

/* `wakeups.py` mirrors these. */
enum kind { SWITCH_TO_SLEEP, SWITCH, WAKE, WAKE_NEW };

struct step {
    int64_t time_ns, offset;
    int32_t kind, cpu /* position of the stream */, pid /* woken, or next */, other;
    /* `other` is the previous pid of a switch, and the target CPU (or -1) of a wake-up. */
};

struct reversal {
    struct step wake, run;
};

struct cpu {
    int64_t woken, unexplained, last_switch_ns;
};

enum state { UNSEEN, AWAKE, ASLEEP };

struct task {
    int32_t pid, state, cpu, is_woken, is_owed, has_candidate;
    int32_t links; /* late wake-ups in a row; starts below 0 if the first run may have had one */
    int32_t unused;
    struct step run, candidate;
};

_Static_assert(sizeof(struct task) == 96, "wakeups.py must match");

/* An idle CPU can take this long to leave a shallow sleep state. */
#define IDLE_EXIT_NS 100000
#define LINKS_TO_TRUST 3

struct follower {
    struct task *tasks;
    int64_t task_count;
    struct cpu *cpus;
    struct reversal *found;
    int64_t count;
};

/* A task that shares its slot with another starts again as unseen, which proves nothing. */
static struct task *task_of(struct follower *follower, int32_t pid)
{
    struct task *task = &follower->tasks[(uint32_t)pid % (uint64_t)follower->task_count];
    if (task->pid != pid)
        *task = (struct task){.pid = pid};
    return task;
}

static void confirm(struct follower *follower, struct task *task, const struct step *wake)
{
    if (task->links++ >= 0 && wake->time_ns > task->run.time_ns)
        follower->found[follower->count++] = (struct reversal){*wake, task->run};
    task->is_owed = task->has_candidate = 0;
}

static void give_up(struct follower *follower, struct task *task)
{
    follower->cpus[task->run.cpu].unexplained += task->is_owed && task->links >= 0;
    task->is_owed = task->has_candidate = task->links = 0;
}

static void wake(struct follower *follower, const struct step *step)
{
    struct task *task = task_of(follower, step->pid);
    if (task->has_candidate) {
        confirm(follower, task, &task->candidate);
    } else if (task->is_owed) {
        if (step->cpu == task->run.cpu || (step->other >= 0 && step->other != task->run.cpu)) {
            give_up(follower, task);
        } else if (task->state == AWAKE) {
            confirm(follower, task, step);
            return;
        } else {
            task->candidate = *step;
            task->has_candidate = 1;
        }
    }
    task->is_woken = 1;
}

static void run(struct follower *follower, const struct step *step)
{
    struct task *task = task_of(follower, step->pid);
    struct cpu *cpu = &follower->cpus[step->cpu];
    int from_idle = !step->other;
    if (task->has_candidate) {
        uint64_t woken_ns = (uint64_t)task->candidate.time_ns;
        uint64_t wait_ns = (uint64_t)step->time_ns - woken_ns;
        if (from_idle && step->cpu == task->run.cpu &&
            cpu->last_switch_ns <= task->candidate.time_ns && wait_ns > IDLE_EXIT_NS &&
            wait_ns > woken_ns - (uint64_t)task->run.time_ns) {
            confirm(follower, task, &task->candidate);
            task->is_woken = 0;
        } else {
            give_up(follower, task);
        }
    }
    cpu->woken += task->state == ASLEEP;
    if (!task->is_woken && (task->state == ASLEEP || (task->state == UNSEEN && from_idle))) {
        if (task->is_owed)
            give_up(follower, task);
        if (task->state == UNSEEN)
            task->links = -LINKS_TO_TRUST;
        task->run = *step;
        task->is_owed = 1;
    } else if (task->state == ASLEEP) {
        task->links = 0;
    }
    task->state = AWAKE, task->cpu = step->cpu, task->is_woken = 0;
}

/* Take steps in time order. Returns how many reversals they complete: at most one each. */
int64_t unwarp_ftrace_follow(const struct step *steps, int64_t count, struct task *tasks,
                             int64_t task_count, struct cpu *cpus, struct reversal *found)
{
    struct follower follower = {tasks, task_count, cpus, found, 0};
    for (const struct step *step = steps; step < steps + count; step++) {
        if (step->kind == WAKE_NEW) {
            *task_of(&follower, step->pid) = (struct task){.pid = step->pid, .is_woken = 1};
        } else if (step->kind == WAKE) {
            wake(&follower, step);
        } else {
            if (step->other && step->kind == SWITCH_TO_SLEEP) {
                struct task *previous = task_of(&follower, step->other);
                if (previous->state == UNSEEN || previous->cpu == step->cpu)
                    previous->state = ASLEEP;
            }
            if (step->pid)
                run(&follower, step);
            cpus[step->cpu].last_switch_ns = step->time_ns;
        }
    }
    return follower.count;
}
