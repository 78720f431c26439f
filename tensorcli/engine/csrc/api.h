/* Everything Python calls. cffi parses this file, so it holds declarations only, with no preprocessor lines. */

/* ---- Chunk filters ---- */

/* HDF5's byte shuffle and its inverse over `size` bytes; bytes after the last whole item are copied as they are. */
void tc_shuffle(void *to, const void *from, size_t size, size_t item_size);
void tc_unshuffle(void *to, const void *from, size_t size, size_t item_size);
uint32_t tc_fletcher32(const void *data, size_t size);

/* ---- Mapped files ---- */

/* Makes reads of a mapping survive the loss of its file's pages. Returns a slot, or -1 if none is free. */
int tc_guard_mapping(const void *start, size_t size);
/* Whether a page was lost, and so read as zeros. */
bool tc_guard_tripped(int slot);
void tc_guard_release(int slot);
