/* Built twice, with names of one length, so that the second is loaded exactly where the first was. */
#include "device.h"

void FUNCTION(void) { read_unwritten(0, __func__); }
