#pragma once

#include <deque>

#include "schedules/job/shell/assignment.h"
#include "schedules/job/shell/walk.h"

namespace pipevet::shell {

/// The interpreter behind walk(). Its members are defined in one file for each heading below.
/// A command leaves its exit status, like all else that it changes, in State::variables.
class Walker {
 public:
  Walker(Files& files, const WalkOptions& options) : files_(files), options_(options) {}
  Walk run(const Source& script) &&;

 private:
  using Action = std::function<void()>;
  using Builtin = void (Walker::*)(const Fields&);

  /// How a path goes on. A later one leaves more of the script behind.
  enum class Flow : std::uint8_t { onward, continued, broke, returned, exited };

  /// A path that left a loop or a function early, on a condition that is not known.
  struct Detour {
    Flow flow;
    Variables variables;
    Id doubt;
  };

  struct Function {
    const Command* body = nullptr;
    const Script* script = nullptr;
    std::string file{};
  };

  /// What hides outer variables: a running function, or the assignments before a command's name.
  enum class Scope : std::uint8_t { function, prefix };

  /// What surrounds the command at hand. Whatever changes it puts it back.
  struct Context {
    const Script* script = nullptr;
    std::vector<Scope> scopes{};
    std::optional<Word> input{};  ///< The expanded here-document or here-string on standard input.
    Fields wrappers{};            ///< As in Call.
    const Submission* submission = nullptr;
    bool in_loop = false;
    bool in_subshell = false;
    bool in_substitution = false;
    bool can_return = false;
    bool is_tested = false;    ///< The status is that of a condition, so `set -e` does not act on it.
    bool is_captured = false;  ///< Standard output goes to a command substitution.
    bool finds_path = false;   ///< The command is part of `$(cd FOLDER && pwd)`.
  };

  /// An argument of `declare` or its like: an option, a name, or an assignment that was written as one.
  struct Operand {
    std::string field{};
    std::optional<Assignment> assignment{};
  };

  // walk.cpp: lists, conditions, loops and subshells.
  void follow(const Command& command);
  void follow_kind(const Command& command);
  void sequence(const std::vector<Command>& commands);
  Truth condition(const Command& command);
  void branch(Truth truth, const Action& yes, const Action& no);
  void rejoin(Flow flow, std::size_t since);
  void choice(const Command& command, const std::string& subject, std::size_t first_arm);
  void round(const Command& body);
  void repeat(Id doubt, const Action& once);
  void each(const Command& command);
  void loop(const Command& command);
  void pipeline(const std::vector<Command>& stages);
  void subshell(const Action& body);
  void within(Context context, const Action& body);
  void exit_on_error();
  Truth status() const;
  void set_status(std::string code) { state_.set_slot(slot::status, std::move(code)); }
  void set_status(Truth truth);
  void set_status_from(const std::string& number);

  // commands.cpp: simple commands, redirections, functions and programs.
  void simple(const Command& command);
  void with_prefix(const std::vector<Word>& prefix, bool may_persist, const Action& body);
  void redirected(const Command& command, bool has_effects, const Action& body);
  void call(const Fields& fields, bool finds_functions);
  void invoke(Function function, const Fields& arguments);
  void leave_scope();
  void start_program(const Fields& fields);
  Id unknown_code_in(const Fields& fields);
  void run_unknown_code(Id cause);
  void print(const std::optional<std::string>& text);
  void end_as_program(std::string_view name);

  // declarations.cpp: the builtins that declare, unset and read variables.
  std::vector<Operand> expand_operands(const std::vector<Word>& words);
  void declare(std::string_view keyword, const std::vector<Operand>& operands);
  void declare_one(std::string_view keyword, std::string_view letters, const Operand& operand);
  void make_local(const std::string& name);
  void allow_for_persistence(const std::string& name);
  void forget(const std::string& target, std::string_view command);
  void builtin_declare(const Fields& words);
  void builtin_unset(const Fields& words);
  void builtin_read(const Fields& words);
  void builtin_getopts(const Fields& words);

  // builtins.cpp: the other builtins. Each gets its own name as the first of its words.
  static Builtin find_builtin(std::string_view name);
  void builtin_truth(const Fields& words);
  void builtin_test(const Fields& words);
  void builtin_let(const Fields& words);
  void builtin_echo(const Fields& words);
  void builtin_printf(const Fields& words);
  void builtin_jump(const Fields& words);
  void builtin_shift(const Fields& words);
  void builtin_set(const Fields& words);
  void set_option(const std::string& name, bool on);
  void builtin_shopt(const Fields& words);
  void builtin_cd(const Fields& words);
  void builtin_pwd(const Fields& words);
  void builtin_command(const Fields& words);
  void builtin_exec(const Fields& words);
  void builtin_jobs(const Fields& words);
  void builtin_refused(const Fields& words);

  // scripts.cpp: code that comes from text, from files and from other shells.
  void start_shell(const std::string& name, Fields arguments);
  void builtin_eval(const Fields& words);
  void builtin_source(const Fields& words);
  void builtin_trap(const Fields& words);
  void allow_for_traps();
  std::string substitute(std::string_view commands);
  bool run_shell(const Fields& fields);
  std::optional<Source> read_script(const std::string& name);
  void include(const Source& source);
  void evaluate(const std::string& text, Id line);
  void enter(const Command& body, const Script& script, std::string file, bool returns);

  Files& files_;
  const WalkOptions& options_;
  State state_;
  Context context_;
  Walk walk_;
  Flow flow_ = Flow::onward;
  std::vector<Detour> detours_;
  std::string main_file_;
  std::deque<Script> scripts_;
  std::vector<Function> functions_;
  std::set<std::string> traps_;    ///< The handlers that may run between any two commands.
  std::set<std::string> written_;  ///< The paths of the files that the script changes.
  Id programs_ = 0;                ///< How many programs the script has started.
  Id substitutions_ = 0;           ///< How many command substitutions it has made.
};

}  // namespace pipevet::shell
