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
 *
 * Two more things are impossible in a whole trace, though they do not say which CPU is ahead:
 * a task on two CPUs at once, and a sleeping task that is woken twice without running.
 *
 * Nor does a task run before it is created or after it is freed, unless its pid is used again.
 */
#include <stdint.h>

/* `wakeups.py` mirrors these. */
enum kind { SWITCH_TO_SLEEP, SWITCH, FORGET, CREATE, FREE, WAKING, WAKEUP };
enum sign { LATE_WAKEUP, TWO_CPUS, TWO_WAKEUPS, NOT_ALIVE, IN_ORDER };

struct step {
    int64_t time_ns, offset;
    int32_t kind, cpu /* position of the stream */, pid /* the subject, or next */, other;
    /* `other`: a switch's previous pid; where a task last ran (WAKING) or will run (WAKEUP). */
};

struct reversal {
    int64_t sign;
    struct step cause, run;
};

struct cpu {
    int64_t woken, unexplained, breaks /* switches from a task that was not running */;
    int64_t switches, first_switch_ns, last_switch_ns, running_pid;
    struct step elsewhere; /* the running task started on another CPU; its pid is 0 if not */
    struct reversal unseen_run; /* counts once the CPU proves to be still traced; likewise */
};

enum state { UNSEEN, AWAKE, ASLEEP };

struct task {
    int32_t pid, state, cpu, is_owed, has_candidate;
    int16_t wakeups, spare; /* those that no run has used, and how many the last run left */
    int32_t links; /* late wake-ups in a row; starts below 0 if the first run may have had one */
    int32_t steady_runs; /* since more than one wake-up came between two runs */
    struct step run, candidate;
    struct step rouser; /* the wake-up since it went to sleep; its pid is 0 if there is none */
    struct step left, life; /* its last switch out; its creation, freeing or first run. Likewise */
};

_Static_assert(sizeof(struct task) == 192 && sizeof(struct cpu) == 160, "wakeups.py must match");

#define MOST_WAKEUPS 1000

struct rules {
    int64_t idle_exit_ns, links_to_trust, runs_to_expire, tells_order;
};

struct follower {
    struct rules rules;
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

/* Note two steps on different CPUs, of which the first must have happened first. */
static void note(struct follower *follower, enum sign sign, const struct step *first,
                 const struct step *second)
{
    if (first->pid && second->pid && first->cpu != second->cpu &&
        (sign == IN_ORDER ? follower->rules.tells_order : first->time_ns > second->time_ns))
        follower->found[follower->count++] = (struct reversal){sign, *first, *second};
}

static void confirm(struct follower *follower, struct task *task, const struct step *wake)
{
    if (task->links++ >= 0)
        note(follower, LATE_WAKEUP, wake, &task->run);
    task->is_owed = task->has_candidate = 0;
}

static void give_up(struct follower *follower, struct task *task)
{
    follower->cpus[task->run.cpu].unexplained += task->is_owed && task->links >= 0;
    task->is_owed = task->has_candidate = task->links = 0;
}

/* The task must have run in between. That counts if it was on a CPU that is being traced. */
static void note_second_wakeup(struct follower *follower, const struct step *first,
                               const struct step *second)
{
    struct step run = *second;
    run.cpu = second->kind == WAKING ? second->other : first->other;
    const struct step *remote = second->cpu != run.cpu ? second : first;
    if (run.cpu >= 0 && remote->cpu != run.cpu && follower->cpus[run.cpu].switches &&
        follower->cpus[run.cpu].first_switch_ns <= first->time_ns &&
        first->time_ns < second->time_ns)
        follower->cpus[run.cpu].unseen_run = (struct reversal){TWO_WAKEUPS, *remote, run};
}

static void wake(struct follower *follower, const struct step *step)
{
    struct task *task = task_of(follower, step->pid);
    if (task->rouser.pid)
        note_second_wakeup(follower, &task->rouser, step);
    if (task->state == ASLEEP)
        task->rouser = *step;
    if (task->has_candidate && step->kind == WAKING && step->other != task->run.cpu) {
        give_up(follower, task); /* it has run elsewhere, unseen */
    } else if (task->has_candidate) {
        confirm(follower, task, &task->candidate);
        task->wakeups = 0;
    } else if (task->is_owed) {
        if (step->cpu == task->run.cpu || (step->kind == WAKEUP && step->other != task->run.cpu)) {
            give_up(follower, task);
        } else if (task->state == AWAKE) {
            confirm(follower, task, step);
            return;
        } else {
            task->candidate = *step;
            task->has_candidate = 1;
        }
    }
    if (task->wakeups > task->spare)
        task->steady_runs = 0;
    task->wakeups += task->wakeups < MOST_WAKEUPS;
}

static void run(struct follower *follower, const struct step *step)
{
    struct task *task = task_of(follower, step->pid);
    struct cpu *cpu = &follower->cpus[step->cpu];
    int from_idle = !step->other;
    note(follower, IN_ORDER, &task->rouser, step);
    note(follower, IN_ORDER, task->life.kind == CREATE && !task->left.pid ? &task->life : &task->left, step);
    if (!task->life.pid)
        task->life = *step;
    if (task->has_candidate) {
        uint64_t woken_ns = (uint64_t)task->candidate.time_ns;
        uint64_t wait_ns = (uint64_t)step->time_ns - woken_ns;
        if (from_idle && step->cpu == task->run.cpu &&
            cpu->last_switch_ns <= task->candidate.time_ns && wait_ns > (uint64_t)follower->rules.idle_exit_ns &&
            wait_ns > woken_ns - (uint64_t)task->run.time_ns) {
            confirm(follower, task, &task->candidate);
            task->wakeups = 0;
        } else {
            give_up(follower, task);
        }
    }
    struct cpu *last = &follower->cpus[task->cpu];
    if (last != cpu && last->running_pid == step->pid && !last->elsewhere.pid)
        last->elsewhere = *step;
    cpu->woken += task->state == ASLEEP;
    if (!task->wakeups && (task->state == ASLEEP || (task->state == UNSEEN && from_idle))) {
        if (task->is_owed)
            give_up(follower, task);
        if (task->state == UNSEEN)
            task->links = -(int32_t)follower->rules.links_to_trust;
        task->run = *step;
        task->is_owed = 1;
    } else if (task->state == ASLEEP) {
        task->links = 0;
    }
    task->wakeups -= task->wakeups > task->spare || (task->wakeups && task->state == ASLEEP);
    if (task->wakeups && ++task->steady_runs > follower->rules.runs_to_expire)
        task->wakeups = 0;
    task->state = AWAKE, task->cpu = step->cpu, task->spare = task->wakeups;
    task->rouser.pid = 0;
}

static void switch_tasks(struct follower *follower, const struct step *step)
{
    struct cpu *cpu = &follower->cpus[step->cpu];
    if (!cpu->switches++)
        cpu->first_switch_ns = step->time_ns;
    else if (cpu->running_pid != step->other)
        cpu->breaks++;
    else if (cpu->elsewhere.pid && cpu->elsewhere.time_ns < step->time_ns)
        follower->found[follower->count++] = (struct reversal){TWO_CPUS, *step, cpu->elsewhere};
    if (cpu->unseen_run.run.pid)
        follower->found[follower->count++] = cpu->unseen_run;
    cpu->unseen_run.run.pid = 0;
    if (step->other) {
        struct task *previous = task_of(follower, step->other);
        if (step->kind == SWITCH_TO_SLEEP && (previous->state == UNSEEN || previous->cpu == step->cpu))
            previous->state = ASLEEP;
        previous->left = *step, previous->left.pid = step->other;
        if (previous->life.kind == FREE) {
            note(follower, NOT_ALIVE, &previous->left, &previous->life);
            previous->life.kind = FORGET;
        }
    }
    if (step->pid)
        run(follower, step);
    cpu->last_switch_ns = step->time_ns, cpu->running_pid = step->pid, cpu->elsewhere.pid = 0;
}

static void begin_or_end(struct follower *follower, const struct step *step)
{
    struct task *task = task_of(follower, step->pid);
    if (step->kind == FREE) {
        /* Before Linux 5.4, one that is preempted as it exits may be freed before it runs again. */
        int may_wait = task->left.pid && task->left.kind == SWITCH &&
                       follower->cpus[task->cpu].running_pid != step->pid;
        note(follower, IN_ORDER, &task->left, step);
        task->life = *step, task->life.kind = may_wait ? FORGET : FREE;
        return;
    }
    if (step->kind == CREATE && task->life.kind <= SWITCH)
        note(follower, NOT_ALIVE, step, &task->life);
    *task = (struct task){.pid = step->pid, .wakeups = 1, .life = *step};
}

/* Take steps in time order. Returns how many cases they complete: at most six each. */
int64_t unwarp_ftrace_follow(const struct rules *rules, const struct step *steps, int64_t count,
                             struct task *tasks, int64_t task_count, struct cpu *cpus,
                             struct reversal *found)
{
    struct follower follower = {*rules, tasks, task_count, cpus, found, 0};
    for (const struct step *step = steps; step < steps + count; step++) {
        if (step->kind >= WAKING)
            wake(&follower, step);
        else if (step->kind >= FORGET)
            begin_or_end(&follower, step);
        else
            switch_tasks(&follower, step);
    }
    return follower.count;
}
