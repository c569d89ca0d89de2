test_playlist: playlist.c playlist.h test_playlist.c
	$(CC) $(CFLAGS) playlist.c test_playlist.c -o $@

check: test_playlist
	./test_playlist

.PHONY: check
