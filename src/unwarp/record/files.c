#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "include/unwarp_record.h"

static _Thread_local char message[1024];

const char *unwarp_error(void) { return message; }

int unwarp_fail(int code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    errno = code;
    return -code;
}

int unwarp_fail_at(const char *place)
{
    int code = errno ? errno : EIO;
    return unwarp_fail(code, "%s: %s", place, strerror(code));
}

int unwarp_file_open(struct file *file, int flags, const char *path_format, ...)
{
    char *path;
    va_list arguments;
    va_start(arguments, path_format);
    int length = vasprintf(&path, path_format, arguments);
    va_end(arguments);
    if (length < 0)
        return unwarp_fail_at("the recorder");
    /* O_NONBLOCK means nothing to a file, and keeps a pipe in its place from hanging us. */
    int descriptor = open(path, flags | O_CLOEXEC | O_NONBLOCK, 0666);
    if (descriptor < 0) {
        int status = unwarp_fail_at(path);
        free(path);
        return status;
    }
    *file = (struct file){descriptor, path};
    return 0;
}

int unwarp_file_write(const struct file *file, const void *data, size_t size, uint64_t offset)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = pwrite(file->descriptor, (const char *)data + done, size - done,
                               (off_t)(offset + done));
        if (count < 0 && errno != EINTR)
            return unwarp_fail_at(file->path);
        done += count > 0 ? (size_t)count : 0;
    }
    return 0;
}

int unwarp_file_read(const struct file *file, void *data, size_t size, uint64_t offset)
{
    for (size_t done = 0; done < size;) {
        ssize_t count =
            pread(file->descriptor, (char *)data + done, size - done, (off_t)(offset + done));
        if (count == 0)
            return unwarp_fail(EBADMSG, "%s: is cut short at byte %llu", file->path,
                               (unsigned long long)unwarp_file_size(file));
        if (count < 0 && errno != EINTR)
            return unwarp_fail_at(file->path);
        done += count > 0 ? (size_t)count : 0;
    }
    return 0;
}

uint64_t unwarp_file_size(const struct file *file)
{
    struct stat facts;
    return file->path && !fstat(file->descriptor, &facts) ? (uint64_t)facts.st_size : 0;
}

void unwarp_file_close(struct file *file)
{
    if (file->path)
        close(file->descriptor);
    free(file->path);
    file->path = NULL;
}

int unwarp_folder_make(const char *folder, const char *name)
{
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s/%s/", folder, name) >= (int)sizeof path)
        return unwarp_fail(ENAMETOOLONG, "%.200s...: the path is too long", folder);
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = 0;
        if (mkdir(path, 0777) && errno != EEXIST)
            return unwarp_fail_at(path);
        *slash = '/';
    }
    return 0;
}

int unwarp_folder_claim(const char *folder)
{
    int status = unwarp_folder_make(folder, ".");
    if (status)
        return status;
    DIR *listing = opendir(folder);
    if (!listing)
        return unwarp_fail_at(folder);
    int entries = 0;
    for (struct dirent *entry; !entries && (entry = readdir(listing));)
        entries += strcmp(entry->d_name, ".") && strcmp(entry->d_name, "..");
    closedir(listing);
    if (entries)
        return unwarp_fail(EEXIST, "%s: is not empty, and a recording never replaces anything",
                           folder);
    return 0;
}

void unwarp_folder_clear(const char *folder, const char *name, const char *start)
{
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s/%s", folder, name) >= (int)sizeof path)
        return;
    DIR *listing = opendir(path);
    if (!listing)
        return;
    for (struct dirent *entry; (entry = readdir(listing));)
        if (!strncmp(entry->d_name, start, strlen(start)))
            unlinkat(dirfd(listing), entry->d_name, 0);
    closedir(listing);
    rmdir(path);
}

void *unwarp_array_grow(void *items, size_t count, size_t item_size)
{
    if (count & (count - 1)) /* the capacity is the next power of two */
        return items;
    void *grown = realloc(items, (count ? 2 * count : 1) * item_size);
    if (!grown)
        unwarp_fail_at("the recorder");
    return grown;
}
