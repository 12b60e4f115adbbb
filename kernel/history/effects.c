#include "kernel/history/effects.h"

#include "common/frame.h"
#include "common/utf8.h"

#include <stdio.h>

#define MAX_DIGITS 9

static bool is_key(struct slice key)
{
    if (!key.size || key.size > EFFECT_MAX_KEY)
        return false;
    for (struct slice character; key.size;) {
        int size = utf8_character_size(key);
        if (size <= 0 || !key.data[0])
            return false;
        slice_take(&key, (size_t)size, &character);
    }
    return true;
}

static bool parse_tag(struct slice text, struct effect *effect)
{
    if (!text.size || text.size > 1 + MAX_DIGITS)
        return false;
    effect->tag = (enum effect_tag)(unsigned char)text.data[0];
    effect->number = 0;
    for (size_t i = 1; i < text.size; i++) {
        if (text.data[i] < '0' || text.data[i] > '9')
            return false;
        effect->number = 10 * effect->number + (uint32_t)(text.data[i] - '0');
    }
    return true;
}

bool effect_take(struct slice *effects, struct effect *effect)
{
    for (struct slice tag; frame_take_part(effects, &tag) &&
                           frame_take_part(effects, &effect->key) &&
                           frame_take_part(effects, &effect->data);)
        if (parse_tag(tag, effect) && is_key(effect->key))
            return true;
    return false;
}

void effect_append(struct buffer *effects, struct effect effect)
{
    char tag[16] = {(char)effect.tag};
    if (effect.number)
        snprintf(tag + 1, sizeof tag - 1, "%u", effect.number);
    frame_append_part(effects, slice_of(tag));
    frame_append_part(effects, effect.key);
    frame_append_part(effects, effect.data);
}
