/* A model of IOKit's sleep notices and of the run loop that brings them, with Apple's signatures.

   It reads "MESSAGE ID" lines from the FIFO "notices", and appends its answers to "answers".
   A handle that comes back changed, as one cut to 32 bits would, ends the process. */

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ROOT 0x80001103u
#define PORT ((void *)0x600000001000)
#define SOURCE ((void *)0x600000002000)
#define LOOP ((void *)0x600000003000)

typedef void (*Callback)(void *refcon, uint32_t service, uint32_t message, void *argument);

const void *const kCFRunLoopDefaultMode = (void *)0x600000004000;
static Callback callback;
static void *context;
static _Thread_local int added;

static int fails(const char *step) {
    const char *failing = getenv("IOKIT_FAILS");
    return failing && !strcmp(failing, step);
}

static int answer(const char *word, uint32_t root, intptr_t id) {
    assert(root == ROOT);
    FILE *answers = fopen("answers", "a");
    fprintf(answers, "%s %" PRIxPTR "\n", word, id);
    return fclose(answers);
}

int IOAllowPowerChange(uint32_t root, intptr_t id) { return answer("allow", root, id); }

int IOCancelPowerChange(uint32_t root, intptr_t id) { return answer("cancel", root, id); }

uint32_t IORegisterForSystemPower(void *refcon, void **port, Callback hear, uint32_t *notifier) {
    *notifier = 0;
    if (fails("register")) return 0;
    context = refcon, *port = PORT, callback = hear, *notifier = 1;
    return ROOT;
}

void *IONotificationPortGetRunLoopSource(void *port) {
    assert(port == PORT);
    return fails("source") ? NULL : SOURCE;
}

void *CFRunLoopGetCurrent(void) { return LOOP; }

void CFRunLoopAddSource(void *loop, void *source, const void *mode) {
    assert(loop == LOOP && source == SOURCE && mode == kCFRunLoopDefaultMode);
    added = 1;
}

void CFRunLoopRun(void) {
    if (!added || fails("loop")) return;
    FILE *notices = fopen("notices", "r+");
    uint32_t message;
    uintptr_t id;
    while (fscanf(notices, "%" SCNx32 " %" SCNxPTR, &message, &id) == 2)
        callback(context, 2, message, (void *)id);
}
