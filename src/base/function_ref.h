#pragma once

#include <type_traits>
#include <utility>

namespace rectifier {

template <class Signature>
class FunctionRef;

/// A callable that is borrowed, so passing one allocates nothing.
template <class Result, class... Args>
class FunctionRef<Result(Args...)> {
 public:
  template <class Callable>
    requires(!std::is_same_v<Callable, FunctionRef>)
  FunctionRef(const Callable& callable)
      : callable_(&callable), call_([](const void* stored, Args... args) -> Result {
          return (*static_cast<const Callable*>(stored))(std::forward<Args>(args)...);
        }) {}

  Result operator()(Args... args) const { return call_(callable_, std::forward<Args>(args)...); }

 private:
  const void* callable_;
  Result (*call_)(const void*, Args...);
};

}  // namespace rectifier
