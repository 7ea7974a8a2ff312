/*
 * The times that go into the finished trace: straight lines between a counter's samples, each of
 * which stands where the clock engine's spline puts it.
 *
 * This is an estimate and claims no bound. The samples are kept beside the trace, each with the
 * time given to it, so that a reader can work back to the ticks and prove bounds from them.
 */
#ifndef UNWARP_RECORD_ESTIMATE_H
#define UNWARP_RECORD_ESTIMATE_H

#include "files.h"
#include "format.h"

enum { STREAM_NAME_BYTES = 96, PENDING_SAMPLES = 128 };

struct estimator {
    char name[STREAM_NAME_BYTES]; /* of its stream */
    struct samples_head head;
    struct file file;       /* while samples are being added */
    struct sample *pending; /* those not yet written */
    struct samples_head *stored;
    struct sample *samples; /* after the head, in the mapped file */
    size_t count, cursor;
};

/* Close the estimator whether or not this succeeds. Its name must be set. */
int unwarp_estimator_open(struct estimator *estimator, const char *folder,
                          const struct manifest *manifest, const struct counter_limits *limits);

/* Samples come in the order of their ticks. */
int unwarp_estimator_add(void *estimator, const struct sample *sample);
int unwarp_estimator_fit(struct estimator *estimator);

/* Never falls as `ticks` rises. Needs a sample. */
int64_t unwarp_estimate(struct estimator *estimator, int64_t ticks);

void unwarp_estimator_close(struct estimator *estimator);

#endif
