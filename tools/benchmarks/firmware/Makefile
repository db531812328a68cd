# Builds one firmware program on picolibc. firmware.py sets the variables.
#
#   PROGRAM   storage, wasm3, lua, lwip or box2d; or another, with its _files and _flags
#   SOURCES   the folder of the unpacked packages
HERE := $(dir $(lastword $(MAKEFILE_LIST)))

fatfs := $(SOURCES)/efatfs/foreign/fatfs/source
littlefs := $(SOURCES)/littlefs-python/littlefs
lz4 := $(SOURCES)/lz4/lz4libs
storage_files := $(HERE)storage.c $(fatfs)/ff.c $(fatfs)/ffunicode.c $(littlefs)/lfs.c \
  $(littlefs)/lfs_util.c $(lz4)/lz4.c
storage_flags := -I$(fatfs) -I$(littlefs) -I$(lz4) -DLFS_NO_ASSERT -DLFS_NO_DEBUG

wasm3 := $(SOURCES)/pywasm3/wasm3
wasm3_files := $(HERE)wasm3.c $(wildcard $(wasm3)/*.c)
wasm3_flags := -I$(wasm3)

lua := $(SOURCES)/lupa/third-party/lua54
lua_files := $(HERE)lua_board.c \
  $(filter-out $(addprefix $(lua)/,lua.c ltests.c linit.c liolib.c loslib.c loadlib.c), \
    $(wildcard $(lua)/l*.c))
lua_flags := -I$(lua) '-Dluai_makeseed(state)=1' '-Dl_randomizePivot()=1'

lwip := $(SOURCES)/lwip/src
lwip_files := $(HERE)lwip.c $(wildcard $(lwip)/core/*.c $(lwip)/core/ipv[46]/*.c) \
  $(lwip)/netif/ethernet.c $(lwip)/apps/mqtt/mqtt.c
lwip_flags := -I$(lwip)/include -I$(HERE)lwip

box2d := $(SOURCES)/box2d-py
box2d_files := $(HERE)box2d.cpp $(sort $(shell find $(box2d)/Box2D -name '*.cpp'))
box2d_flags := -I$(box2d)

files := $($(PROGRAM)_files)
objects := $(addsuffix .o,$(basename $(notdir $(files))))
VPATH := $(sort $(dir $(files)))
COMMON := -w -DNDEBUG $($(PROGRAM)_flags)

$(PROGRAM).elf: $(objects)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LDLIBS) -o $@

%.o: %.c
	$(CC) $(COMMON) $(CFLAGS) -c $< -o $@

DIALECT := -std=c++11 -fno-exceptions -fno-rtti -fno-threadsafe-statics
%.o: %.cpp
	$(CXX) $(COMMON) $(DIALECT) $(CFLAGS) $(CXXFLAGS) -c $< -o $@

%.o: %.cc
	$(CXX) $(COMMON) $(DIALECT) $(CFLAGS) $(CXXFLAGS) -c $< -o $@
