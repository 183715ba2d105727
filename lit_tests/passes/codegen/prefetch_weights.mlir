// RUN: iree-lite-opt %s --prefetch --cpu=haswell --verify-each --check-semantics=strict | filecheck %s
// RUN: iree-lite-opt %s --prefetch --cpu=znver4 | filecheck %s --check-prefix=CACHED

// CACHED-NOT: memref.prefetch

!w = memref<3x32x1024xf32>

// A panel has 32768 elements. Each of the 2 * 32 * 8 trips over it fetches 64 of the next, if there is one.
// CHECK: scf.for %panel
// CHECK: scf.for %row
// CHECK: scf.for %k
// CHECK: scf.for %n
// CHECK-NEXT: %[[FLAT:.*]] = memref.collapse_shape %w
// CHECK-NEXT: affine.min affine_map<(d0) -> (d0 * 32768 + 32768, 65536)>(%panel)
// CHECK-COUNT-4: memref.prefetch %[[FLAT]][%{{.*}}], read, locality<2>, data
// CHECK-NOT: memref.prefetch
func.func private @layer(%w: !w {iree_lite.weight}, %r: memref<128xf32>) attributes {iree_lite.dispatch} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %c32 = arith.constant 32 : index
  %c128 = arith.constant 128 : index
  %c1024 = arith.constant 1024 : index
  %zero = arith.constant 0.0 : f32
  scf.for %panel = %c0 to %c3 step %c1 {
    scf.for %row = %c0 to %c2 step %c1 {
      scf.for %k = %c0 to %c32 step %c1 {
        scf.for %n = %c0 to %c1024 step %c128 {
          %v = vector.transfer_read %w[%panel, %k, %n], %zero {in_bounds = [true]} : !w, vector<128xf32>
          vector.transfer_write %v, %r[%c0] {in_bounds = [true]} : vector<128xf32>, memref<128xf32>
        }
      }
    }
  }
  return
}

func.func @network(%w: !w, %r: memref<128xf32>) {
  call @layer(%w, %r) : (!w, memref<128xf32>) -> ()
  return
}
