#ifndef UNWARP_RECORD_FINISH_H
#define UNWARP_RECORD_FINISH_H

/* Write the trace of a recording that has stopped. The two folders may be the same. */
int unwarp_write_trace(const char *folder, const char *output);

#endif
