#include "common/fields.h"

#include "common/frame.h"

static void encode_field(const struct field *field, const void *value, struct buffer *part)
{
    const struct strlist *list = value;
    if (field->kind == FIELD_NUMBER)
        buffer_append(part, (struct slice){value, sizeof(uint64_t)});
    else if (field->kind == FIELD_STRING)
        buffer_append(part, slice_of(*(char *const *)value));
    else
        for (size_t i = 0; i < list->count; i++)
            frame_append_part(part, slice_of(list->items[i]));
}

void fields_encode(const struct field *fields, const void *value, struct buffer *payload)
{
    AUTO_BUFFER part = {0};
    for (; fields->kind; fields++) {
        encode_field(fields, (const char *)value + fields->offset, &part);
        frame_append_part(payload, buffer_slice(&part));
        buffer_clear(&part);
    }
}

static void decode_field(const struct field *field, void *value, struct slice part)
{
    if (field->kind == FIELD_NUMBER)
        memcpy(value, part.data, slice_head(part, sizeof(uint64_t)).size);
    else if (field->kind == FIELD_STRING)
        *(char **)value = slice_copy(part);
    else
        for (struct slice item; frame_take_part(&part, &item);)
            strlist_adopt(value, slice_copy(item));
}

bool fields_decode(const struct field *fields, void *value, struct slice payload)
{
    ssize_t count = 0;
    while (fields[count].kind)
        count++;
    if (frame_count_parts(payload) != count)
        return false;
    for (struct slice part; frame_take_part(&payload, &part); fields++)
        decode_field(fields, (char *)value + fields->offset, part);
    return true;
}

void fields_free(const struct field *fields, void *value)
{
    for (; fields->kind; fields++) {
        void *member = (char *)value + fields->offset;
        if (fields->kind == FIELD_LIST)
            strlist_free(member);
        else if (fields->kind == FIELD_STRING)
            alloc_free_at(member);
    }
}
