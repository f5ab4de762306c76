// Catch2's own build generates this header. Its defaults serve.
#pragma once
