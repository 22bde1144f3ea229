static int lg_order(const void* a, const void* b) { return (*(const u64*)a > *(const u64*)b) - (*(const u64*)a < *(const u64*)b); }

static void lg_check_distinct(struct lg_call* call, const struct lg_argument* array, size_t each) {
    const size_t count = array->bytes / each;
    if (count < 2) return;
    u64* const keys = (u64*)malloc(count * sizeof *keys);
    if (!keys) lg_stop(call, LOOPGLASS_REFUSED, "there is no memory to test that `%s` is distinct", array->name);
    const bool copied = lg_copy(call, keys, array->start, array->bytes);
    bool repeats = false;
    // Widening in place must start from the end.
    for (size_t i = count; copied && i-- > 0;) {
        u64 key = 0;
        memcpy(&key, (const u8*)keys + i * each, each);
        keys[i] = key;
    }
    if (copied) qsort(keys, count, sizeof *keys, lg_order);
    for (size_t i = 1; copied && i < count; i++) repeats |= keys[i] == keys[i - 1];
    free(keys);
    if (!copied) lg_stop(call, LOOPGLASS_DEVICE_FAILED, "the device's memory cannot be read");
    if (repeats) lg_stop(call, LOOPGLASS_REFUSED, "`%s` must be distinct, but two of its elements are equal", array->name);
}
