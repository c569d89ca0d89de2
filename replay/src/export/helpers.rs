//! The few functions that an exported program brings along.

use super::functions::mentions;

const ALWAYS: &str = r#"
/* Like retake, the program counts neither a leak nor a malloc that fails as a bug. */
const char *__asan_default_options(void);
const char *__asan_default_options(void) { return "detect_leaks=0:allocator_may_return_null=1"; }

/* Objects that `retake cc` has made call these. */
void __sanitizer_cov_trace_pc(void), __sanitizer_cov_trace_cmpf(float, float), __sanitizer_cov_trace_cmpd(double, double);
void __ubsan_handle_out_of_bounds(void *, void *);
__attribute__((weak)) void __sanitizer_cov_trace_pc(void) {}
__attribute__((weak)) void __sanitizer_cov_trace_cmpf(float a, float b) { (void)a, (void)b; }
__attribute__((weak)) void __sanitizer_cov_trace_cmpd(double a, double b) { (void)a, (void)b; }
__attribute__((weak)) void __ubsan_handle_out_of_bounds(void *place, void *index) { (void)place, (void)index; }
"#;

const WHEN_USED: [(&str, &str); 5] = [
    (
        "retake_block",
        r#"
/* Zeros, with a red zone right behind them. */
static void *retake_block(size_t size) { return size ? calloc(1, size) : (char *)calloc(1, 8) + 8; }
"#,
    ),
    (
        "retake_stream",
        r#"
static FILE *retake_stream(const char *data, size_t size, long offset)
{
    FILE *file = tmpfile();
    if (!file || write(fileno(file), data, size) != (ssize_t)size || lseek(fileno(file), offset, SEEK_SET) < 0)
        exit(2);
    return file;
}
"#,
    ),
    (
        "retake_enter_new_folder",
        r#"
/* So that no file of yours is written over. Paths may go up by `depth` folders. */
static void retake_enter_new_folder(int depth)
{
    char folder[] = "retake-XXXXXX";
    if (chdir(getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp") || !mkdtemp(folder) || chdir(folder))
        exit(2);
    while (depth--)
        if (mkdir("in", 0700) || chdir("in"))
            exit(2);
}
"#,
    ),
    (
        "retake_write",
        r#"
static void retake_write(const char *path, const char *data, size_t size)
{
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        char *folder = strndup(path, slash - path);
        mkdir(folder, 0700);
        free(folder);
    }
    FILE *file = fopen(path, "wb");
    if (!file || fwrite(data, 1, size, file) != size || fclose(file))
        exit(2);
}
"#,
    ),
    (
        "retake_failing",
        r#"
/* The allocations that fail, counted from where this is set. */
static int retake_failing[2], retake_allocations;

__attribute__((no_sanitize_address)) static int retake_fails(void)
{
    retake_allocations += retake_failing[0] != 0;
    if (!retake_allocations || (retake_allocations != retake_failing[0] && retake_allocations != retake_failing[1]))
        return 0;
    errno = ENOMEM;
    return 1;
}

void *__interceptor_malloc(size_t), *__interceptor_calloc(size_t, size_t), *__interceptor_realloc(void *, size_t);
char *__interceptor_strdup(const char *), *__interceptor_strndup(const char *, size_t);
void *malloc(size_t size) { return retake_fails() ? NULL : __interceptor_malloc(size); }
void *calloc(size_t count, size_t size) { return retake_fails() ? NULL : __interceptor_calloc(count, size); }
void *realloc(void *old, size_t size) { return retake_fails() ? NULL : __interceptor_realloc(old, size); }
char *strdup(const char *text) { return retake_fails() ? NULL : __interceptor_strdup(text); }
char *strndup(const char *text, size_t most) { return retake_fails() ? NULL : __interceptor_strndup(text, most); }
"#,
    ),
];

/// The functions whose failure a program can bring about.
pub const FAILING: [&str; 5] = ["malloc", "calloc", "realloc", "strdup", "strndup"];

/// Those that `body` needs, with their headers.
pub fn helpers(body: &str) -> String {
    let used: String = WHEN_USED.iter().filter(|(name, _)| mentions(body, name)).map(|(_, text)| *text).collect();
    let headers = [("errno", "errno.h"), ("mkdir", "sys/stat.h"), ("exit", "unistd.h")];
    let headers: String = headers
        .iter()
        .filter(|(name, _)| mentions(&used, name))
        .map(|(_, header)| format!("#include <{header}>\n"))
        .collect();
    format!("{headers}{ALWAYS}{used}")
}
