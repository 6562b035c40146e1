/* unload LIBRARY: opens a library that holds the runtime, makes its workers spin, and closes it at
 * once, a few times over. Prints how many threads the process then has. */

#include <dirent.h>
#include <dlfcn.h>
#include <stdio.h>
#include <tenweld/runtime.h>
#include <unistd.h>

int main(int argc, char **argv) {
  for (int round = 0; round < 3 && argc == 2; ++round) {
    void *library = dlopen(argv[1], RTLD_NOW);
    if (!library) {
      puts(dlerror());
      return 1;
    }
    tw_error *(*measure)(size_t, tw_ceilings *) = dlsym(library, "tw_measure_ceilings");
    tw_ceilings ceilings = {.struct_size = sizeof(ceilings)};
    if (measure(3, &ceilings) || dlclose(library) != 0)
      return 1;
    usleep(10000);
  }

  DIR *tasks = opendir("/proc/self/task");
  int threads = 0;
  for (struct dirent *task = readdir(tasks); task; task = readdir(tasks))
    threads += task->d_name[0] != '.';
  closedir(tasks);
  printf("%d\n", threads);
  return 0;
}
