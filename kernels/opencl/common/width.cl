// Lets one kernel take WIDTH (1 or 4) numbers at a time. WIDE(name) is the type, function or macro for as many.

#if WIDTH == 4
#define WIDE(name) PASTE(name, 4)
#else
#define WIDE(name) name
#endif

typedef WIDE(float) Reals;
