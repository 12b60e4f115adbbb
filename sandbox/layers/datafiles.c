#include "sandbox/layers/datafiles.h"

#include "common/os/path.h"

#include <ctype.h>
#include <fnmatch.h>

/* Each is a list of patterns in lower case. YAML and TOML are left out: tools run what they say. */
static const char DATA[] =
    "*.csv *.tsv *.txt *.log *.md *.dat *.json *.jsonl *.ndjson *.geojson "
    "*.parquet *.feather *.arrow *.orc *.avro *.npy *.npz *.h5 *.hdf5 *.nc *.mat *.safetensors "
    "*.db *.sqlite *.sqlite3 *.duckdb *.xlsx *.ods *.docx *.pptx *.pdf "
    "*.png *.jpg *.jpeg *.gif *.webp *.bmp *.tif *.tiff *.wav *.flac *.mp3 *.ogg *.mp4 *.webm "
    "*.avi";
static const char PAGES[] = "*.html *.svg";
static const char COMPRESSED[] = "*.gz *.bz2 *.xz *.zst *.zip";

/* Data by their suffix, but installers, build tools, Jupyter or assistants act on them. */
static const char INSTRUCTIONS[] =
    "*requirements*.txt constraints*.txt cmakelists.txt cmakecache.txt entry_points.txt "
    "conanfile.txt apt.txt runtime.txt package.json *-lock.json npm-shrinkwrap.json composer.json "
    "deno.json [jt]sconfig*.json *config.json cmake*presets.json compile_commands.json "
    "kernel.json kernel-*.json jpserver-* mcp.json opencode.json devcontainer.json devbox.json "
    "*.tf.json agents.md agents.*.md claude.md claude.*.md gemini.md skill.md";
static const char CODE_FOLDERS[] =
    "node_modules site-packages dist-packages *.dist-info *.egg-info conda-meta requirements "
    "jupyter jupyter_*.d nbconvert labextensions";

static const char CACHES[] = "__pycache__ .ipynb_checkpoints .pytest_cache .mypy_cache .ruff_cache";
/* As Spark, dask, pyarrow, polars and DuckDB name them. */
static const char PARTS[] = "part[-._][0-9]* data_[0-9]* *-[0-9].parquet [0-9]*.parquet";
static const char WITH_LOG[] = "*.duckdb *.db";

static bool matches(const char *name, const char *patterns)
{
    AUTO_FREE char *list = alloc_string(patterns);
    for (char *rest = list, *pattern; (pattern = strsep(&rest, " "));)
        if (fnmatch(pattern, name, 0) == 0)
            return true;
    return false;
}

/* A shell would take a name with a dash first for an option, and a terminal obeys controls. */
static bool is_plain(const char *name)
{
    AUTO_BUFFER masked = {0};
    buffer_append_masked(&masked, slice_of(name));
    return *name != '.' && *name != '-' && slice_equals(buffer_slice(&masked), name);
}

/* Gives the path of its database in place of a log's. The caller frees it. */
static char *without_log(const char *path)
{
    const char *suffix = strrchr(path, '.');
    char *database = slice_copy((struct slice){path, suffix ? (size_t)(suffix - path) : 0});
    if (suffix && !strcmp(suffix, DATAFILES_LOG) && matches(database, WITH_LOG))
        return database;
    free(database);
    return alloc_string(path);
}

bool datafiles_include(const char *path, bool with_pages)
{
    AUTO_FREE char *lower = without_log(path);
    for (char *c = lower; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    char *rest = lower;
    char *name = strsep(&rest, "/");
    for (; rest; name = strsep(&rest, "/"))
        if (!is_plain(name) || matches(name, CODE_FOLDERS))
            return false;
    if (!is_plain(name) || matches(name, INSTRUCTIONS))
        return false;
    char *suffix = strrchr(name, '.');
    if (suffix && matches(name, COMPRESSED))
        *suffix = '\0';
    return matches(name, DATA) || (with_pages && matches(name, PAGES));
}

bool datafiles_is_page(const char *path, enum markup_type *type)
{
    const char *suffix = strrchr(path, '.');
    *type = suffix && !strcasecmp(suffix, ".svg") ? MARKUP_SVG : MARKUP_HTML;
    return suffix && slice_is_among(slice_of(suffix), ".html .svg");
}

bool datafiles_is_cache(const char *name)
{
    return matches(name, CACHES);
}

bool datafiles_is_part(const char *path)
{
    AUTO_FREE char *own = without_log(path);
    const char *name = basename(own);
    return matches(name, PARTS) || matches(name, WITH_LOG) ||
           (memchr(own, '=', (size_t)(name - own)) && datafiles_include(own, false));
}

char *datafiles_find_dataset(const char *path, const char *remade, const char *start)
{
    AUTO_FREE char *own = without_log(path);
    AUTO_FREE char *folder = remade ? alloc_string(remade) : path_parent(own);
    const char *suffix = strchr(basename(own), '.') ? strrchr(own, '.') : "";
    /* Partitions are folders like year=2024. */
    const char *equals = strchr(remade || *suffix ? folder : own, '=');
    if (equals) {
        const char *whole = remade || *suffix ? folder : own;
        AUTO_FREE char *head = slice_copy((struct slice){whole, (size_t)(equals - whole)});
        return path_parent(head);
    }
    if (remade || matches(basename(own), WITH_LOG))
        return alloc_string(remade ? remade : own);
    bool is_top = !*folder || !strcmp(folder, start);
    return is_top && !datafiles_is_part(own) ? NULL : alloc_format("%s/*%s", folder, suffix);
}
