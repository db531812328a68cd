// Compiles the Sass file that is named to CSS, on standard output.
#include <sass/context.h>
#include <stdio.h>

int main(int argc, char **argv) {
  if (argc != 2) {
    fputs("usage: sass FILE\n", stderr);
    return 2;
  }
  struct Sass_File_Context *file = sass_make_file_context(argv[1]);
  struct Sass_Context *context = sass_file_context_get_context(file);
  int status = sass_compile_file_context(file);
  if (status)
    fputs(sass_context_get_error_message(context), stderr);
  else
    fputs(sass_context_get_output_string(context), stdout);
  sass_delete_file_context(file);
  return status;
}
