#include "worker/preload/memory_map.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static void read_heading(struct area *area, char *line)
{
    area->start = strtoull(line, &line, 16);
    area->end = strtoull(line + 1, &line, 16);
    area->protection = (line[1] == 'r' ? PROT_READ : 0) | (line[2] == 'w' ? PROT_WRITE : 0) |
                       (line[3] == 'x' ? PROT_EXEC : 0);
    area->is_shared = line[4] == 's';
    area->offset = strtoull(line + 5, &line, 16);
    line += 1 + strcspn(line + 1, " "); /* the device */
    area->inode = strtoull(line, &line, 10);
    area->own_size = area->is_wiped = area->is_unreserved = 0;
    snprintf(area->path, sizeof area->path, "%s", line + strspn(line, " "));
}

static bool has_label(const char *line, const char *label)
{
    return !strncmp(line, label, strlen(label));
}

static void read_detail(struct area *area, const char *line)
{
    if (has_label(line, "Anonymous:") || has_label(line, "Swap:")) {
        area->own_size += strtoull(line + strcspn(line, " "), NULL, 10) << 10;
    } else if (has_label(line, "VmFlags:")) {
        area->is_wiped = strstr(line, " wf ");
        area->is_unreserved = strstr(line, " nr ");
    }
}

int memory_map_visit(const char *listing, int (*visit)(const struct area *area, void *context),
                     void *context)
{
    char text[2 * PATH_MAX];
    struct area area = {0};
    int fd = system_open(listing, O_RDONLY, 0);
    int result = fd < 0 ? -errno : 0;
    size_t size = 0;
    for (ssize_t count; !result && (count = read(fd, text + size, sizeof text - size));) {
        result = count < 0 ? -errno : 0;
        char *line = text;
        char *limit = text + size + count;
        for (char *end; !result && (end = memchr(line, '\n', (size_t)(limit - line)));
             line = end + 1) {
            *end = '\0';
            if (*line >= 'A' && *line <= 'Z') {
                read_detail(&area, line);
                continue;
            }
            result = area.end ? visit(&area, context) : 0;
            read_heading(&area, line);
        }
        size = result ? 0 : (size_t)(limit - line);
        memmove(text, line, size);
        result = size == sizeof text ? -ENAMETOOLONG : result;
    }
    close(fd);
    return result || !area.end ? result : visit(&area, context);
}
