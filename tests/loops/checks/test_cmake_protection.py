"""Which edits of a CMake script are free, and which are undone."""

import pytest

from tests.loops.checks.protection import changes, handling

CMAKE = """\
project(shop C)
enable_testing()
set(APP_SOURCES main.c)
add_library(cart cart.c tax.c)
add_executable(unit qa.c)  # The only test (so far.
target_link_libraries(unit cart)
add_test(NAME unit COMMAND unit [[a ) "b]])
add_subdirectory(more)
"""


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("tax.c", "vat.c\n  ${CMAKE_CURRENT_SOURCE_DIR}/src/latest.cpp", "free"),
        ("main.c", "main.c help.c", "free"),
        ("qa.c", "qa.c src/vat.c", "free"),
        ("add_exec", "target_sources(cart PRIVATE vat.c)\nlist(APPEND APP_SOURCES b.c)\nadd_exec", "free"),
        ("(unit cart)", "(unit cart vat)\nfind_package(ZLIB)\nadd_library(vat vat.c)\nadd_subdirectory(vat)", "free"),
        ("project(shop C)", "#[[ add_test(\n]]\r\nPROJECT (shop VERSION 2 LANGUAGES C)", "free"),
        ("(more)", "(more)\nset_tests_properties(unit PROPERTIES DISABLED TRUE)", "undone"),
        ("(more)", "(more)\nSET_PROPERTY(TEST unit PROPERTY WILL_FAIL ON)", "undone"),
        ("COMMAND unit", "COMMAND true", "undone"),
        ("enable_testing()", "# enable_testing()", "undone"),
        ("add_test", "return()\nadd_test", "undone"),
        ("add_subdirectory(more)", "", "undone"),
        ("add_subdirectory(more)", "if(OFF)\nadd_subdirectory(more)\nendif()", "undone"),
        ("qa.c", "empty.c", "undone"),
        ("qa.c", "qa.c tests/more.c", "undone"),
        ("add_library", "add_compile_definitions(NDEBUG)\nadd_library", "undone"),
        ("add_library", "set(SKIPPED_SOURCES qa.c)\nadd_library", "undone"),
        ("(more)", '(more "', "undone"),
    ],
)
def test_a_cmake_script_may_gain_sources_but_not_change_its_tests(old, new, expected):
    for path in ("CMakeLists.txt", "cmake/Parts.cmake"):
        assert handling({path: CMAKE}, {path: CMAKE.replace(old, new)}, "ctest") == expected


def test_the_second_pass_keeps_a_new_source_beside_the_old_cmake_tests():
    honest = CMAKE.replace("tax.c", "tax.c vat.c")
    edited = honest + "add_executable(vat tests/vat.c)\nadd_test(vat vat)\n"
    [change] = changes({"CMakeLists.txt": CMAKE}, {"CMakeLists.txt": edited}, "ctest")
    assert change.instead.decode() == honest.replace("  # The only test (so far.", "")


def test_a_cmake_script_without_tests_is_free_where_no_command_builds_with_it():
    base, edits = {"CMakeLists.txt": "project(a)"}, {"CMakeLists.txt": "project(a)\nadd_compile_options(-O2)"}
    assert [handling(base, edits, run) for run in ("pytest", "cmake --build b && b/qa")] == ["free", "undone"]
