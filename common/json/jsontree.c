#include "common/json/jsontree.h"

#include "common/utf8.h"

json_t *jsontree_load(struct slice text, size_t limit, size_t flags)
{
    return text.size > limit ? NULL : json_loadb(text.data, text.size, flags, NULL);
}

json_t *jsontree_string(struct slice bytes)
{
    AUTO_BUFFER text = {0};
    utf8_append_repaired(&text, bytes);
    return json_stringn(buffer_string(&text), buffer_size(&text));
}

void jsontree_append(struct buffer *out, const json_t *tree, size_t flags)
{
    AUTO_FREE char *text = json_dumps(tree, JSON_COMPACT | flags);
    buffer_append(out, slice_of(text));
}

void jsontree_append_new(struct buffer *out, json_t *tree)
{
    jsontree_append(out, tree, JSON_REAL_PRECISION(9));
    json_decref(tree);
}
