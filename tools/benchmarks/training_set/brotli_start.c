// Two of its files have one name. By default, these are all that they hold.
int BrotliEncoderEnsureStaticInit(void) { return 1; }
int BrotliDecoderEnsureStaticInit(void) { return 1; }
