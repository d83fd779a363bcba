/* conda-forge's PostgreSQL 18 was configured with this header, which glibc no longer has. */
#include <locale.h>
