#pragma once

#include <functional>
#include <unordered_map>

#include <inlay/detail/partition/packs.hpp>

#include "src/cache/snapshot.hpp"

namespace inlay::detail::store {

class ItemStore;

/// One attempt at preparing a model, which either follows a snapshot or fills one in.
class Attempt final : public Packs {
 public:
  /// Takes a back end's id and what it has kept since its model was stored.
  using Appender = std::function<void(const std::string& backend, const Items& items)>;

  /// A snapshot to be filled in has only its graph and what it was made from.
  Attempt(Snapshot snapshot, bool follows) : snapshot_(std::move(snapshot)), follows_(follows) {}

  Status attach(Engines& engines) override;
  Result<SharedBytes> get(int engine, const std::string& key, std::size_t bytes,
                          FunctionRef<Result<SharedBytes>()> make) override;
  bool replays(int engine) const override { return follows_ && is_reusable(engine); }
  void only_packed(int engine, const void* elements) override;
  Status settle() override;

  /// Whether some stored weights have been copied to a device.
  bool has_uploaded() const { return has_uploaded_; }
  /// Moves what the back ends have kept so far into the snapshot.
  Snapshot& gather();
  /// Sends what they have kept since, and all that they will keep, to `append`, which may be empty.
  void hand_over(const Appender& append);

 private:
  bool is_reusable(int engine) const;
  Status check_backend(int engine) const;

  Snapshot snapshot_;
  bool follows_;
  /// Until the attempt is settled.
  const Engines* engines_ = nullptr;
  std::vector<std::shared_ptr<ItemStore>> stores_;
  /// How many nodes read each constant only to pack it.
  std::unordered_map<const void*, int> packers_;
  bool has_uploaded_ = false;
  /// Set once a pack was missing. The partitioner takes that for the back end's failure, and carries on.
  bool has_strayed_ = false;
};

}  // namespace inlay::detail::store
