/* The definitions of the laser.* settings. */
#ifndef LASER_LOADER_SETTINGS_H
#define LASER_LOADER_SETTINGS_H

#include "loader/interface.h"

extern Settings settings;

void define_settings(void);

#endif
