#include "sandbox/layers/sqlite.h"

#include "common/buffer.h"
#include "common/units.h"

#include <endian.h>
#include <sys/stat.h>
#include <unistd.h>

/* All from https://www.sqlite.org/fileformat2.html. */
#define DATABASE_MAGIC "SQLite format 3"
#define JOURNAL_MAGIC "\xd9\xd5\x05\xf9\x20\xa1\x63\xd7"
#define WAL_MAGIC 0x377f0682U /* one more if its checksums are big-endian */
#define WAL_HEADER_SIZE 32
#define FRAME_HEADER_SIZE 24
#define JOURNAL_HEADER_SIZE 28
#define LEAST_PAGE_SIZE 512
#define MAX_PAGE_SIZE 65536
/* A sparse file could otherwise take any amount of memory. */
#define MAX_DIGESTED_PAGES (64 * MIB)

const char *const SQLITE_LOGS[] = {"-wal", "-shm", "-journal", NULL};

/* Gets each page of a transaction, and then the number of pages that the database has after it. */
struct visitor {
    void (*page)(struct visitor *self, uint32_t number, const char *bytes);
    void (*commit)(struct visitor *self, uint32_t count);
    size_t page_size;
    uint64_t most_pages; /* all that the files could hold; a log that claims more is damaged */
};

void source_close(struct source *source)
{
    alloc_close_at(&source->file);
    alloc_close_at(&source->wal);
    alloc_close_at(&source->journal);
}

char *sqlite_find_database(const char *path)
{
    const char *dash = strrchr(path, '-');
    for (const char *const *ending = SQLITE_LOGS; dash && dash > path && *ending; ending++)
        if (!strcmp(dash, *ending) && dash[-1] != '/')
            return slice_copy((struct slice){path, (size_t)(dash - path)});
    return NULL;
}

static bool read_at(int file, void *bytes, size_t size, uint64_t offset)
{
    return pread(file, bytes, size, (off_t)offset) == (ssize_t)size;
}

static uint32_t word_at(const char *bytes, size_t offset)
{
    uint32_t word;
    memcpy(&word, bytes + offset, sizeof word);
    return be32toh(word);
}

static uint64_t size_of(int file)
{
    struct stat status;
    return fstat(file, &status) < 0 ? 0 : (uint64_t)status.st_size;
}

static bool has_magic(int file)
{
    char head[sizeof DATABASE_MAGIC];
    return read_at(file, head, sizeof head, 0) && !memcmp(head, DATABASE_MAGIC, sizeof head);
}

bool sqlite_may_be_database(int file, const char *path)
{
    const char *suffix = strrchr(path, '.');
    bool is_so_named =
        suffix && (!strcmp(suffix, ".db") || !strncmp(suffix, ".sqlite", strlen(".sqlite")));
    return file >= 0 && (has_magic(file) || (is_so_named && !size_of(file)));
}

bool sqlite_is_database(const struct source *source)
{
    return source->wal >= 0 || source->journal >= 0 || has_magic(source->file);
}

static void find_page_size(const struct source *source, struct visitor *visitor)
{
    char head[JOURNAL_HEADER_SIZE];
    size_t size = 0;
    if (read_at(source->file, head, sizeof head, 0))
        size = word_at(head, 16) >> 16 == 1 ? MAX_PAGE_SIZE : word_at(head, 16) >> 16;
    else if (read_at(source->wal, head, sizeof head, 0))
        size = word_at(head, 8);
    bool is_valid = size >= LEAST_PAGE_SIZE && size <= MAX_PAGE_SIZE && !(size & (size - 1));
    visitor->page_size = is_valid ? size : LEAST_PAGE_SIZE;
    /* One more for the page of locks, which is never written. */
    visitor->most_pages =
        1 + (size_of(source->file) + size_of(source->wal) + size_of(source->journal)) /
                visitor->page_size;
}

/* The write-ahead log */

static void add_to_checksum(uint32_t sum[2], const char *bytes, size_t size, bool is_big_endian)
{
    for (size_t at = 0; at < size; at += 4) {
        uint32_t word = word_at(bytes, at);
        sum[at / 4 % 2] += (is_big_endian ? word : __builtin_bswap32(word)) + sum[1 - at / 4 % 2];
    }
}

static uint64_t offset_of_frame(uint64_t index, const struct visitor *visitor)
{
    return WAL_HEADER_SIZE + index * (FRAME_HEADER_SIZE + visitor->page_size);
}

/* Those up to the last commit. What follows a bad salt or checksum is left from earlier. */
static uint64_t count_frames(int wal, const struct visitor *visitor, char *frame)
{
    char head[WAL_HEADER_SIZE];
    uint32_t sum[2] = {0};
    uint64_t committed = 0;
    if (!read_at(wal, head, sizeof head, 0) || (word_at(head, 0) & ~1U) != WAL_MAGIC ||
        word_at(head, 8) != visitor->page_size)
        return 0;
    bool is_big_endian = word_at(head, 0) & 1;
    add_to_checksum(sum, head, 24, is_big_endian);
    for (uint64_t i = 0;
         read_at(wal, frame, FRAME_HEADER_SIZE + visitor->page_size, offset_of_frame(i, visitor));
         i++) {
        add_to_checksum(sum, frame, 8, is_big_endian);
        add_to_checksum(sum, frame + FRAME_HEADER_SIZE, visitor->page_size, is_big_endian);
        if (memcmp(frame + 8, head + 16, 8) != 0 || sum[0] != word_at(frame, 16) ||
            sum[1] != word_at(frame, 20) || word_at(frame, 4) > visitor->most_pages)
            break;
        committed = word_at(frame, 4) ? i + 1 : committed;
    }
    return committed;
}

static void visit_page(struct visitor *visitor, uint32_t number, const char *bytes)
{
    if (number && number <= visitor->most_pages)
        visitor->page(visitor, number, bytes);
}

static void visit_wal(int wal, struct visitor *visitor)
{
    AUTO_FREE char *frame = alloc_zeroed(FRAME_HEADER_SIZE + visitor->page_size);
    uint64_t count = count_frames(wal, visitor, frame);
    for (uint64_t i = 0; i < count && read_at(wal, frame, FRAME_HEADER_SIZE + visitor->page_size,
                                              offset_of_frame(i, visitor));
         i++) {
        visit_page(visitor, word_at(frame, 0), frame + FRAME_HEADER_SIZE);
        if (word_at(frame, 4) && word_at(frame, 4) <= visitor->most_pages)
            visitor->commit(visitor, word_at(frame, 4));
    }
}

/* The rollback journal */

static bool read_journal_header(int journal, char *head, uint64_t offset)
{
    return read_at(journal, head, JOURNAL_HEADER_SIZE, offset) &&
           !memcmp(head, JOURNAL_MAGIC, strlen(JOURNAL_MAGIC));
}

static bool is_whole_record(const char *record, size_t page_size, uint32_t nonce)
{
    for (ssize_t at = (ssize_t)page_size - 200; at > 0; at -= 200)
        nonce += (unsigned char)record[4 + at];
    return nonce == word_at(record, 4 + page_size);
}

/* SQLite completes the header before it lets uncommitted pages into the database. */
static void visit_journal(int journal, struct visitor *visitor)
{
    char head[JOURNAL_HEADER_SIZE];
    if (!read_journal_header(journal, head, 0) || word_at(head, 16) > visitor->most_pages ||
        word_at(head, 20) < JOURNAL_HEADER_SIZE)
        return;
    uint32_t original_count = word_at(head, 16);
    uint64_t sector = word_at(head, 20);
    size_t size = visitor->page_size + 8;
    AUTO_FREE char *record = alloc_zeroed(size);
    bool is_whole = true;
    for (uint64_t at = 0; is_whole && read_journal_header(journal, head, at);
         at = (at + sector - 1) / sector * sector) {
        at += sector;
        for (uint32_t left = word_at(head, 8); is_whole && left; left--, at += size) {
            is_whole = read_at(journal, record, size, at) && word_at(record, 0) &&
                       is_whole_record(record, visitor->page_size, word_at(head, 12));
            if (is_whole)
                visit_page(visitor, word_at(record, 0), record + 4);
        }
    }
    visitor->commit(visitor, original_count);
}

static void visit_logs(const struct source *source, struct visitor *visitor)
{
    visit_journal(source->journal, visitor);
    visit_wal(source->wal, visitor);
}

/* Applying them */

struct writer {
    struct visitor visitor;
    int file;
    bool failed;
};

static void write_page(struct visitor *visitor, uint32_t number, const char *bytes)
{
    struct writer *self = (struct writer *)visitor;
    size_t size = visitor->page_size;
    self->failed |= pwrite(self->file, bytes, size, (off_t)((number - 1) * size)) != (ssize_t)size;
}

static void set_size(struct visitor *visitor, uint32_t count)
{
    struct writer *self = (struct writer *)visitor;
    self->failed |= ftruncate(self->file, (off_t)(count * visitor->page_size)) < 0;
}

int sqlite_apply_logs(const struct source *source, int copy)
{
    struct writer self = {{write_page, set_size, 0, 0}, copy, false};
    find_page_size(source, &self.visitor);
    visit_logs(source, &self.visitor);
    return self.failed ? -1 : 0;
}

/* Digests: the sum of those of the pages, so that a commit costs only the pages that it has. */

struct digester {
    struct visitor visitor;
    uint64_t *pages;
    uint64_t count, sum;
    uint64_t wanted;
    bool found;
};

static void digest_page(struct visitor *visitor, uint32_t number, const char *bytes)
{
    struct digester *self = (struct digester *)visitor;
    uint64_t digest = number;
    for (size_t at = 0; at < visitor->page_size; at += sizeof digest) {
        uint64_t word;
        memcpy(&word, bytes + at, sizeof word);
        digest = (digest ^ word) * 0x9e3779b97f4a7c15U;
        digest ^= digest >> 32;
    }
    self->sum += digest - self->pages[number];
    self->pages[number] = digest;
    self->count = GREATER(self->count, number);
}

static void digest_commit(struct visitor *visitor, uint32_t count)
{
    struct digester *self = (struct digester *)visitor;
    for (; self->count > count; self->pages[self->count--] = 0)
        self->sum -= self->pages[self->count];
    self->found |= (self->sum | 1) == self->wanted;
}

static struct digester digest_all(const struct source *source, uint64_t wanted)
{
    struct digester self = {.visitor = {digest_page, digest_commit, 0, 0}, .wanted = wanted};
    find_page_size(source, &self.visitor);
    if (self.visitor.most_pages > MAX_DIGESTED_PAGES) {
        self.sum = 2 * units_date(); /* it equals no other */
        return self;
    }
    size_t size = self.visitor.page_size;
    AUTO_FREE char *page = alloc_zeroed(size);
    self.pages = alloc_zeroed((self.visitor.most_pages + 1) * sizeof *self.pages);
    for (uint32_t number = 1; read_at(source->file, page, size, (number - 1) * size); number++)
        visit_page(&self.visitor, number, page);
    digest_commit(&self.visitor, (uint32_t)self.count);
    visit_logs(source, &self.visitor);
    alloc_free_at(&self.pages);
    return self;
}

uint64_t sqlite_digest(const struct source *source)
{
    return digest_all(source, 0).sum | 1;
}

bool sqlite_had_digest(const struct source *source, uint64_t digest)
{
    return digest_all(source, digest).found;
}
