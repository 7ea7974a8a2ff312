/* Files and failures. Whatever fails here has left its place and cause for unwarp_error(). */
#ifndef UNWARP_RECORD_FILES_H
#define UNWARP_RECORD_FILES_H

#include <stddef.h>
#include <stdint.h>

struct file {
    int descriptor;
    char *path; /* NULL while it is not open */
};

/* Both return -code. The second describes errno. */
int unwarp_fail(int code, const char *format, ...) __attribute__((format(printf, 2, 3)));
int unwarp_fail_at(const char *place);

int unwarp_file_open(struct file *file, int flags, const char *path_format, ...)
    __attribute__((format(printf, 3, 4)));
int unwarp_file_write(const struct file *file, const void *data, size_t size, uint64_t offset);
int unwarp_file_read(const struct file *file, void *data, size_t size, uint64_t offset);
uint64_t unwarp_file_size(const struct file *file);
void unwarp_file_close(struct file *file);

/* Make FOLDER/NAME and its parents, unless they exist. */
int unwarp_folder_make(const char *folder, const char *name);

/* Make a folder, or find it empty. */
int unwarp_folder_claim(const char *folder);

/* Remove the files in FOLDER/NAME whose names start so, and it too if nothing else is left. */
void unwarp_folder_clear(const char *folder, const char *name, const char *start);

/* Make room for one more item in an array that starts as NULL. Returns NULL on failure. */
void *unwarp_array_grow(void *items, size_t count, size_t item_size);

#endif
